"""The methods under comparison. To add one, write its file and list it in `registry`."""
