_target_: sceneviews.Separator
mask: binary  # binary, soft or none
gain: 1.0
n_fft: 1024
hop: 256
sparsity: 1.0  # Times 1/sqrt(max(frequencies, frames))
tolerance: 1.0e-4
max_iterations: 100
solver: auto  # auto, tracking, eigh, products or svd
precision: float32
