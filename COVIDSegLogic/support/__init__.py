"""What every layer needs: errors, progress, logging, safe writing and versioned records."""
