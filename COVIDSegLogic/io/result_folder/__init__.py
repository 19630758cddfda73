"""The one reader and writer of results. Other code uses only `folder.ResultFolder`."""
