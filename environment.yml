# conda env create -f environment.yml
name: sampler-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - numpy>=2.0
  - scipy>=1.13
  - numba>=0.60
  - ml_dtypes>=0.4
  - matplotlib-base>=3.9
  - pandas>=2.2.2
  - typer>=0.16
  - rich>=13.7
  - jinja2>=3.1
  - msgspec>=0.19
  - ipython>=7.34
  - pyyaml>=6
  - python-dateutil>=2.8.2
  - markdown-it-py>=3
  - mdit-py-plugins>=0.4
  - latex2mathml>=3.77
  - jupyterlab>=4.2
  - ipywidgets>=7.7.1
  - sympy>=1.13
  - scikit-learn>=1.5
  - threadpoolctl
  - cupy>=14  # the GPU backend; delete this line on a machine with no NVIDIA card
  # - cuda-version=12  # for a V100, P100 or GTX 10xx, which CUDA 13 dropped
  - pip
  - pip:
      - ziamath>=0.11
      - --editable .
