dft:
  output: magnitude  # magnitude, power, complex
  components: null
  columns: null
