#!/bin/sh
# Lays out the files that the .deb, the .rpm and the image share.
# Usage: stage.sh RUNTIME LICENCES WHEEL ROOT
set -eu
runtime=$1 licences=$2 wheel=$3 root=$4
home=$root/usr/lib/nodeprobe
python="$home/bin/python3"

put() { install -D -m 644 "$1" "$root/$2"; }
generate() {
    target=$root/$1
    shift
    mkdir -p "${target%/*}"
    "$python" -IB "$@" >"$target"
}

mkdir -p "$root/usr/lib" "$root/etc/nodeprobe/conf.d" "$root/etc/nodeprobe/rules.d" \
    "$root/etc/issue.d" "$root/etc/motd.d"
cp -a "$runtime" "$home"
"$python" -IB -m zipfile --extract "$wheel" "$home"/lib/python3.*/site-packages
# Unchecked, because package managers and image builds do not all keep modification times.
# Optimised as the launcher asks.
"$python" -IB -X no_debug_ranges -m compileall -q -o 2 --invalidation-mode unchecked-hash \
    -s "$root" -p / "$home/lib"

install -D packaging/files/launcher "$root/usr/bin/nodeprobe"
put packaging/files/config.toml etc/nodeprobe/config.toml
put systemd/nodeprobe.service usr/lib/systemd/system/nodeprobe.service
put packaging/files/nodeprobe.preset usr/lib/systemd/system-preset/80-nodeprobe.preset
put packaging/files/tmpfiles.conf usr/lib/tmpfiles.d/nodeprobe.conf
put packaging/files/login-links.sh usr/lib/nodeprobe/login-links
generate usr/lib/systemd/catalog/nodeprobe.catalog -m nodeprobe.sinks.catalog
generate usr/share/bash-completion/completions/nodeprobe packaging/tools/completion.py
generate usr/share/man/man1/nodeprobe.1 packaging/tools/manual.py
gzip -9n "$root/usr/share/man/man1/nodeprobe.1"

put README.md usr/share/doc/nodeprobe/README.md
cp -R docs "$root/usr/share/doc/nodeprobe/docs"
cp -R packaging/monitoring "$root/usr/share/doc/nodeprobe/examples"
cp -R "$licences" "$root/usr/share/doc/nodeprobe/licences"
put packaging/files/copyright usr/share/doc/nodeprobe/copyright

# Whatever the builder's umask was.
find "$root" -type d -exec chmod 755 {} + -o -type f -exec chmod 644 {} +
chmod 755 "$home"/bin/* "$root/usr/bin/nodeprobe" "$home/login-links"
