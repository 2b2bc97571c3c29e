site_name: partwhole
site_description: Networks that see things as parts and poses, for PyTorch.
site_dir: build/site
use_directory_urls: false
theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start: index.md
  - Guides:
      - finder.md
      - checker.md
      - your-own-data.md
      - encoders.md
      - compare.md
      - when-capsules-help.md
      - explorer.md
      - features.md
      - shipping.md
  - Systems:
      - capsnet.md
      - efficient-capsnet.md
      - matrix-capsnet.md
      - text-capsnet.md
      - scae.md
      - tae.md
      - aet.md
      - shapes.md
  - Extending:
      - layers.md
      - extending.md
  - Reference:
      - commands.md
      - python.md
      - data.md
      - splits.md
      - kernels.md
      - performance.md
