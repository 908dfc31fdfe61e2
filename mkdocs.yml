site_name: Vicinal
site_description: Label images, volumes and recordings from a few examples.
strict: true
use_directory_urls: false

nav:
  - Start:
      - index.md
      - install.md
      - first-result.md
  - How to:
      - how-to/nuclei.md
      - how-to/positive-cells.md
      - how-to/strokes.md
      - how-to/napari.md
      - how-to/coming-from.md
      - how-to/land-cover.md
      - how-to/recording.md
      - how-to/tagging.md
      - how-to/settings.md
      - how-to/deep.md
      - how-to/pitfalls.md
      - how-to/comparing.md
      - how-to/large-data.md
      - how-to/python.md
      - gallery.md
  - How it works:
      - how-it-works/context.md
      - how-it-works/tagging.md
      - how-it-works/benchmarks.md
      - how-it-works/data.md
      - how-it-works/papers.md
  - Reference:
      - reference/cli.md
      - reference/python.md
      - reference/images.md
      - reference/masks.md
      - reference/maps.md
      - reference/tables.md
      - reference/sequences.md
      - reference/objects.md
      - reference/model-file.md
      - reference/glossary.md

not_in_nav: examples/*

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # so that the pages fetch nothing
  palette:
    primary: blue grey
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight

extra_css: [style.css]

hooks:
  - manual/hooks.py

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warnings: false  # of types, which the signatures have
            extensions: [manual/parameters.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
