"""The bottom layer, which any part may use: errors, files, processes, locks and the terminal."""
