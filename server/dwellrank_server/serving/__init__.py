"""One serving process: ranking a request, logging it, and following the store's changes."""
