filter:
  b: null
  a: [1.0]
  cutoff: null
  band: lowpass  # lowpass, highpass, bandpass, bandstop
  order: 4
  columns: null
