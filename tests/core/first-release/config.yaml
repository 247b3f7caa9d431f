version: 1
rules:
  leaks: full
  gpu: {timeout: 110}
reports:
  keep: 50
