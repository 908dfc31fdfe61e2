name: vicinal
display_name: Vicinal
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: vicinal.widget
      title: Label pixels from strokes
      python_name: vicinal.napari.widget:PaintingWidget
    - id: vicinal.tissue
      title: Open tissue with strokes
      python_name: vicinal.napari.samples:tissue
    - id: vicinal.cells
      title: Open simulated cells with strokes
      python_name: vicinal.napari.samples:cells
    - id: vicinal.tracks
      title: Open a table of tracks
      python_name: vicinal.napari.tracks:reader
  readers:
    - command: vicinal.tracks
      filename_patterns: ["*tracks*.csv"]
  widgets:
    - command: vicinal.widget
      display_name: Label pixels
  sample_data:
    - command: vicinal.tissue
      key: tissue
      display_name: Stained tissue (2-D, color)
    - command: vicinal.cells
      key: cells
      display_name: Simulated cells (3-D, two channels)
