# An example manifest. It describes what `asdl simulate` writes by default: a simulated studio.
# Copy it for your own recordings. docs/reference/manifest.md has every key.

fps: 30                # label frames a second; 25 and 29.97 work too
field_of_view: 55      # degrees, centred on x; 360 for a surrounding array
snr: [clean, 10]       # the default of --snr; without this line, clean alone
# speed_of_sound: 343
# band: [0, 8000]      # the frequencies, in Hz, that GCC-PHAT uses; measured if left out

array:
  # One row a channel, in metres: x forward, y left, z up. The paper's coordinates are
  # unpublished; this layout is an assumption that keeps its apertures.
  mics:
    - [0, -0.225, 0]     # 1 to 11: the lower line, from right to left
    - [0, -0.145, 0]
    - [0, -0.0885, 0]
    - [0, -0.05, 0]
    - [0, -0.02, 0]
    - [0, 0, 0]
    - [0, 0.02, 0]
    - [0, 0.05, 0]
    - [0, 0.0885, 0]
    - [0, 0.145, 0]
    - [0, 0.225, 0]
    - [0, -0.0885, 0.1]  # 12 to 16: the upper group
    - [0, -0.035, 0.1]
    - [0, 0, 0.1]
    - [0, 0.035, 0.1]
    - [0, 0.0885, 0.1]
  # What --mics means. Channels count from 1, and the first is the reference. A count that is not
  # listed means the first that many channels: here 11 to 16, which span 450 mm.
  subsets:
    2: [3, 9]                     # 177 mm
    3: [3, 6, 9]
    4: [3, 5, 7, 9]
    5: [3, 4, 6, 8, 9]
    6: [2, 3, 5, 7, 9, 10]        # 290 mm
    7: [2, 3, 4, 6, 8, 9, 10]
    8: [2, 3, 4, 5, 7, 8, 9, 10]
    9: [2, 3, 4, 5, 6, 7, 8, 9, 10]
    10: [2, 3, 4, 5, 6, 7, 8, 9, 10, 14]

# Cameras, for labels in pixels. Leave this out if your labels are azimuths.
views:
  count: 11
  width: 2448
  offsets: [-5.8, -4.1, -2.9, -1.6, -0.7, 0, 0.9, 1.8, 2.6, 4.3, 5.5]   # degrees to the left

# Paths are relative to this file. `audio` may be a list of mono files, one a microphone.
# Recordings that belong together, such as two rigs' hearing of one take, take the same `group`.
recordings:
  - id: train01
    audio: data/simulated/audio/train01.wav
    labels: data/simulated/labels/train01.csv
    split: train
  - id: train02
    audio: data/simulated/audio/train02.wav
    labels: data/simulated/labels/train02.csv
    split: train
  - id: train03
    audio: data/simulated/audio/train03.wav
    labels: data/simulated/labels/train03.csv
    split: train
  - id: train04
    audio: data/simulated/audio/train04.wav
    labels: data/simulated/labels/train04.csv
    split: train
  - id: train05
    audio: data/simulated/audio/train05.wav
    labels: data/simulated/labels/train05.csv
    split: train
  - id: train06
    audio: data/simulated/audio/train06.wav
    labels: data/simulated/labels/train06.csv
    split: train
  - id: train07
    audio: data/simulated/audio/train07.wav
    labels: data/simulated/labels/train07.csv
    split: train
  - id: train08
    audio: data/simulated/audio/train08.wav
    labels: data/simulated/labels/train08.csv
    split: train
  - id: train09
    audio: data/simulated/audio/train09.wav
    labels: data/simulated/labels/train09.csv
    split: train
  - id: train10
    audio: data/simulated/audio/train10.wav
    labels: data/simulated/labels/train10.csv
    split: train
  - id: train11
    audio: data/simulated/audio/train11.wav
    labels: data/simulated/labels/train11.csv
    split: train
  - id: train12
    audio: data/simulated/audio/train12.wav
    labels: data/simulated/labels/train12.csv
    split: train
  - id: train13
    audio: data/simulated/audio/train13.wav
    labels: data/simulated/labels/train13.csv
    split: train
  - id: train14
    audio: data/simulated/audio/train14.wav
    labels: data/simulated/labels/train14.csv
    split: train
  - id: val01
    audio: data/simulated/audio/val01.wav
    labels: data/simulated/labels/val01.csv
    split: val
  - id: val02
    audio: data/simulated/audio/val02.wav
    labels: data/simulated/labels/val02.csv
    split: val
  - id: test01
    audio: data/simulated/audio/test01.wav
    labels: data/simulated/labels/test01.csv
    split: test
  - id: test02
    audio: data/simulated/audio/test02.wav
    labels: data/simulated/labels/test02.csv
    split: test
  - id: test03
    audio: data/simulated/audio/test03.wav
    labels: data/simulated/labels/test03.csv
    split: test
  - id: test04
    audio: data/simulated/audio/test04.wav
    labels: data/simulated/labels/test04.csv
    split: test
