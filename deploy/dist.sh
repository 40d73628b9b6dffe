#!/usr/bin/env bash
# Packs the releases for make dist: dist.sh VERSION OS/ARCH...
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

version=$1
platforms=("${@:2}")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Debian wants a leading number, and reads a hyphen as the start of its own revision.
debian_version() {
  local plain=${version#v}
  [[ $plain =~ ^[0-9]+\. ]] || plain=0.0.0+$plain
  plain=${plain/-rc/'~rc'}
  echo "${plain//-/+}"
}

# fill_tree lays out a platform's files as they are installed under a prefix.
fill_tree() {
  local tree=$1 os=$2 arch=$3
  GOOS=$os GOARCH=$arch make --no-print-directory build VERSION="$version" BINARY="$tree/bin/pgcdc"
  make --no-print-directory --silent install-extras DESTDIR= PREFIX="$tree"
}

pack_debian() {
  local tree=$1 arch=$2 root=$stage/debian-$2
  install -d "$root/DEBIAN" "$root/lib/systemd/system"
  install -d -m 750 "$root/etc/pgcdc"
  chmod 755 "$root" "$root/etc"
  cp -R "$tree" "$root/usr"
  mv "$root/usr/share/zsh/"{site-functions,vendor-completions}
  install -m 644 deploy/debian/pgcdc.service "$root/lib/systemd/system"
  install -m 644 deploy/debian/pgcdc.yaml "$root/etc/pgcdc"
  install -m 600 deploy/debian/secrets.env "$root/etc/pgcdc"
  install -m 644 deploy/debian/conffiles "$root/DEBIAN"
  install -m 755 deploy/debian/{postinst,prerm,postrm} "$root/DEBIAN"
  sed "s/@VERSION@/$(debian_version)/; s/@ARCH@/$arch/" deploy/debian/control >"$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zxz --build "$root" dist
}

if [[ ${platforms[*]} == *linux/* ]] && ! command -v dpkg-deb >/dev/null; then
  printf 'the Debian packages need dpkg-deb\n  fix: install dpkg with your package manager\n' >&2
  exit 1
fi

rm -rf dist
mkdir dist
for platform in "${platforms[@]}"; do
  os=${platform%/*} arch=${platform#*/}
  name=pgcdc_${version}_${os}_$arch
  fill_tree "$stage/$name" "$os" "$arch"
  tar -C "$stage" --owner 0 --group 0 -czf "dist/$name.tar.gz" "$name"
  [[ $os != linux ]] || pack_debian "$stage/$name" "$arch"
done
(cd dist && shasum -a 256 pgcdc_* >SHA256SUMS)
ls dist
