# A chain: the steps run in this order. Copy it for your own, and name a second step of one kind as in log_2.
dft:
  components: 16
log: {}
standardize: {}
