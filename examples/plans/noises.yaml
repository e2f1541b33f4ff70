# Does the paper's ranking of features hold in other noises? The manifest needs:
#   noises: {fan: {from: -25}, sounds: {audio: FOLDER, from: 15}}
name: Noises
model: small
epochs: 10
seeds: 3
features: [bf15, gcc-ref, salsa-ipd, salsa-lite]
snr: [clean, fan:5, sounds:5]
train_on: each
