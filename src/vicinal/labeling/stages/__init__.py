"""The kinds of stage, a file each: how one learns, and the mapper that it makes."""
