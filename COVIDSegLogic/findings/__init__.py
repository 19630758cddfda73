"""Where the disease is: by lesion, region and lobe, and over time."""
