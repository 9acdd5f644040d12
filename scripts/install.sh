# shellcheck shell=bash
# Installs what is missing. Sourced by the other scripts.

servers="${FARLOCK_TEST_SERVERS:-$HOME/.cache/farlock/servers}"

# Installs Debian or Ubuntu packages. Elsewhere it only names them, and the tests find out.
apt_install() {
  local package missing=() root=()
  if ! command -v apt-get >/dev/null; then
    echo "Not Debian or Ubuntu: install this system's equivalents of: $*" >&2
    return
  fi
  for package in "$@"; do
    if [[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs conda-forge packages, each in its own folder. Fails if that needs a missing micromamba.
conda_install() {
  local package
  for package in "$@"; do
    compgen -G "$servers/$package/conda-meta/$package-*.json" >/dev/null && continue
    if ! command -v micromamba >/dev/null; then
      echo "$package comes from conda-forge, which needs micromamba" >&2
      return 1
    fi
    echo "Installing $package" >&2
    micromamba create -y -q -p "$servers/$package" --override-channels -c conda-forge "$package" \
      >/dev/null || return
  done
}
