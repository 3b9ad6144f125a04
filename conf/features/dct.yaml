dct:
  components: null
  columns: null
