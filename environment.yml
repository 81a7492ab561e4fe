# For `mlflow run .`. MLflow builds the environment again only when this file's text changes, so the
# pins of requirements.txt are repeated here. fitpath itself is not installed: MLproject runs the
# checkout's code, and one environment serves every checkout.
name: fitpath
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - alembic==1.20.1
      - charset-normalizer==3.5.3
      - filelock==4.7.0
      - hydra-core==1.3.8
      - llvmlite==0.50.0
      - matplotlib==3.11.2
      - mlflow==3.19.0
      - numba==0.68.1
      - numpy==2.4.6
      - omegaconf==2.3.1
      - pandas==3.1.2
      - pillow==13.0.0
      - psutil==7.2.2
      - pyarrow==26.0.1
      - python-calamine==0.12.0
      - PyYAML==6.0.5
      - requests==2.34.2
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - skops==0.16.0
      - SQLAlchemy==2.1.10
      - threadpoolctl==3.8.0
      - torch==2.13.0
      - tqdm==4.70.2
