#!/usr/bin/env bash
# Installs what the tests and benchmarks judge coread against. For Debian and Ubuntu.
set -euo pipefail
cd "$(dirname "$0")/.."

debian=(chromium curl dcmtk dicom3tools docker-compose gcc git iproute2 nginx openssl orthanc
        orthanc-dicomweb pixelmed-apps postgresql prometheus redis-server rsyslog rsyslog-openssl
        strace systemd)
command -v npm >/dev/null || debian+=(npm)
if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${debian[@]}" 2>&1 | sort -u)" != installed ]; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${debian[@]}" >/dev/null
fi

# pymc-bart's fast sampler needs Python 3.12, so its test has an environment of its own.
if [ ! -x .venv-pymc/bin/python ]; then
    if PYENV_VERSION=3.12 python3.12 --version >/dev/null 2>&1; then
        PYENV_VERSION=3.12 python3.12 -m venv .venv-pymc
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$PWD/.venv-pymc" -c conda-forge python=3.12 pip
    else
        echo "The tests need python3.12, from the system or pyenv, or micromamba to fetch it." >&2
        exit 1
    fi
fi
.venv-pymc/bin/python -m pip install --quiet --no-compile pymc-bart==0.13.1 &
pymc=$!

# The OpenID Connect provider that single sign-on is tested against.
npm install --prefix .venv/npm --silent --no-audit --no-fund --ignore-scripts oidc-provider@9.16.1

install=(.venv/bin/pip install --quiet --no-compile --constraint constraints.txt)
"${install[@]}" --editable '.[test]'
# PyRadiomics' last release that builds, and only with NumPy already present.
"${install[@]}" --no-build-isolation --no-deps pyradiomics==3.0.1
# timm imports torchvision but uses none of its compiled parts. This release is the last that
# imports beside any build of torch, the small CPU one included.
"${install[@]}" torch==2.13.0 onnx safetensors huggingface_hub pyyaml requests
"${install[@]}" --no-deps timm torchvision==0.16.2

wait "$pymc"
