"""Images, annotations and tables, to and from files. `catalog` lists the formats. All private."""
