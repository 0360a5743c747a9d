# Everything that a full build needs, without root:
#   conda env create -f environment.yml && conda activate rankfold && pip install --no-build-isolation .
# To use your cluster's own MPI or CUDA, leave those lines out and load its modules.
name: rankfold
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=13
  - cmake
  - ninja
  - openmpi
  - libhwloc
  - libboost-devel
  - fmt
  - nlohmann_json
  # GPUs
  - cuda-nvcc=12
  - cuda-cudart-dev
  - cuda-cudart-static
  - nccl
  # Formats
  - hdf5
  - libnetcdf
  - geotiff
  - liblzf
  - laszip
  - libparquet
  # Python
  - python
  - pip
  - numpy
  - mpi4py
  - nanobind
  - scikit-build-core
