# Does small's early averaging put SALSA-Lite behind GCC-PHAT? Run this with --model small and
# with --model small-late, into two folders, and compare the two features' gap in each.
name: Averaging
epochs: 10
seeds: 3
features: [gcc-ref, salsa-lite]
mics: [4, 16]
snr: [clean, 0]
