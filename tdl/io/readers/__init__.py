"""One module for each format of file, and what the text formats share."""
