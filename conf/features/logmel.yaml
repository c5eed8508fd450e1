kind: LogMel
bands: 48
