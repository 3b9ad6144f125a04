embed:
  columns: null
  name: null  # on Hugging Face, or a folder; features.name is short for this
  revision: null
  batch_size: 32
