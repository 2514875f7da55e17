site_name: betahat
theme: readthedocs
strict: true
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            members_order: source
            inherited_members: true
            docstring_options: {warnings: false}
nav:
  - index.md
  - Least squares:
      - fitting.md
      - starts.md
      - uncertainty.md
      - constraints.md
      - robust.md
      - figures.md
      - batches.md
      - linear.md
  - Other tasks:
      - equations.md
      - glm.md
      - likelihood.md
      - sampling.md
      - calibrate.md
      - anpass.md
  - Look-up:
      - migrating.md
      - formulas.md
      - data.md
      - limits.md
      - benchmarks.md
      - how-it-works.md
      - api.md
