ngrams:
  columns: null
  buckets: null
  words: 2
  letters: 4
