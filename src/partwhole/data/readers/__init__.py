"""From one file to an array, or to the cells of a table."""
