#!/usr/bin/env bash
# Write the fixtures in this folder again, with each data set's own toolkit. The toolkits are installed under FOLDER,
# each in its own environment, since both pin a NumPy that reindrive cannot use. Needs Linux on x86-64 and Python 3.11.
set -euo pipefail
folder="${1:?usage: REINDRIVE_TEST_DATA=DATA make.sh FOLDER}"
here="$(dirname "$0")"

install() {
    local name="$1" toolkit="$2"
    shift 2
    "${PYTHON:-python3.11}" -m venv "$folder/$name"
    "$folder/$name/bin/pip" install --quiet --no-compile --no-warn-conflicts "$@"
    # Each toolkit also pins packages for its notebooks and challenges, which the fixtures do not use.
    "$folder/$name/bin/pip" install --quiet --no-compile --no-deps "$toolkit"
}

install waymo waymo-open-dataset-tf-2-12-0==1.6.7 \
    tensorflow-cpu==2.13.0 numpy==1.23.5 pandas==1.5.3 pyarrow==16.0.0 'dask[dataframe]==2023.3.1' dacite==1.8.1 \
    immutabledict==2.2.0 pillow protobuf==3.20.3 scikit-learn==1.2.2
install nuscenes nuscenes-devkit==1.2.0 \
    'numpy<2' 'opencv-python-headless<4.12' cachetools matplotlib pillow pyquaternion scikit-learn shapely tqdm

"$folder/waymo/bin/python" "$here/waymo_fixture.py" "$REINDRIVE_TEST_DATA/waymo/pvps_data_one_frame.tfrecord"
"$folder/nuscenes/bin/python" "$here/nuscenes_fixture.py"
