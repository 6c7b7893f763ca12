#!/usr/bin/env bash
# prepare.sh DIR builds what the guests need into DIR, unless DIR exists. It
# downloads from apt's configured sources, and installs nothing.
set -euo pipefail
target=$1
[ ! -d "$target" ] || exit 0
parts=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p out/modules

kernel_packages_of() {
  apt-cache depends "$1" | awk '$1 == "Depends:" && $2 ~ /^linux-(image|headers|kbuild)/ { print $2 }'
}

unpack_kernel() {
  local image package
  image=$(kernel_packages_of linux-image-amd64)
  [ -n "$image" ] || { echo "apt knows no linux-image-amd64; run apt-get update" >&2; exit 1; }
  version=${image#linux-image-}
  # shellcheck disable=SC2046 # one word for each package
  apt-get -qq download "$image" "linux-headers-$version" $(kernel_packages_of "linux-headers-$version")
  for package in *.deb; do dpkg -x "$package" kernel; done
  cp "kernel/boot/vmlinuz-$version" out/vmlinuz
}

# The file "order" lists each module after those that it needs.
pick_modules() {
  depmod -b kernel "$version"
  modprobe -d kernel -S "$version" -a --show-depends virtio_pci virtio_net virtio_console 9pnet_virtio 9p overlay \
    crc32_generic rdma_rxe rdma_ucm ib_umad sch_tbf sch_htb sch_ingress cls_matchall act_mirred ifb |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >modules
  xargs cp -t out/modules <modules
  xargs -n1 basename <modules >out/modules/order
}

build_modules() {
  local headers=kernel/usr/src/linux-headers-$version
  mkdir module
  cp "$parts"/rxe_*.c module
  echo 'obj-m := rxe_parent.o rxe_far.o' >module/Kbuild
  sed -i "s|include /usr/src|include $PWD/kernel/usr/src|" "$headers/Makefile"
  make -s -C "$headers" M="$PWD/module" modules
  cp module/*.ko out
}

fetch_open_mpi() {
  local private=(-qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD")
  mkdir -p lists/partial ompi
  # shellcheck disable=SC2016 # apt fills these in
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' | sort -u >sources.list
  apt-get "${private[@]}" update
  apt-get "${private[@]}" source --download-only openmpi
  tar xf openmpi_*.orig.tar.xz -C ompi --strip-components=1
}

# Debian builds the openib BTL without rdmacm, its only way to connect over RoCE.
build_openib() {
  local btl=ompi/opal/mca/btl/openib
  printf '#include "opal_config.h"\n#undef OPAL_HAVE_RDMACM\n#define OPAL_HAVE_RDMACM 1\n' >rdmacm.h
  rm $btl/connect/*_sl.c
  mpicc -O2 -w -shared -fPIC -include rdmacm.h -Iompi -I$btl -o out/mca_btl_openib.so $btl/*.c $btl/connect/*.c \
    -Wl,--as-needed -lrdmacm -libverbs -lhwloc -lopen-pal -l:libmca_common_verbs.so.40
}

unpack_kernel
pick_modules
build_modules
fetch_open_mpi
build_openib
mv out "$target"
