"""The kinds of stage, a file each: how one learns, and the model that it makes."""
