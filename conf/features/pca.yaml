pca:
  components: null
  whiten: false
  columns: null
