# Does aperture or count matter? The subsets come from the array's coordinates.
name: Aperture
model: small
epochs: 10
seeds: 3
features: [gcc-ref, salsa-lite]
mics: aperture-by-count
snr: [clean, diffuse:10]
