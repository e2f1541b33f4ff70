# Does a store of uint8 cost accuracy? Run this on a store and on its copy from
# `asdl stage --dtype uint8`, into two folders, and compare their means.csv.
name: Stored type
model: small
epochs: 10
seeds: 3
features: [bf15, gcc-ref, salsa-lite]
snr: [clean, 0]
