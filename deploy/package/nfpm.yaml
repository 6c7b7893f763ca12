# The .deb and the .rpm. deploy/build runs nfpm on this in a folder that holds
# deploy/ and prefix/, the tree that it also packs as a .tar.gz.
name: railyard
arch: ${ARCH}
version: ${VERSION}
release: 1
section: net
license: Apache-2.0
maintainer: The railyard maintainers
homepage: https://github.com/railyard-hpc/railyard
description: |-
  Topology-aware placement of MPI ranks on InfiniBand ports
  railyard gives each rank of a parallel job the right network port, hands that
  choice to the launcher, and says why. This package holds the command, the
  server, their systemd units and the Slurm hooks. It turns none of them on.
suggests: [munge, infiniband-diags]
umask: 0o022

contents:
  - {src: prefix/bin/*, dst: /usr/bin/}
  - {src: prefix/libexec/railyard, dst: /usr/libexec/railyard, type: tree}

  # Modes are stated, since a clone's follow its owner's umask.
  - {dst: /etc/railyard, type: dir, file_info: {mode: 0o755}}
  - {src: deploy/site.toml, dst: /etc/railyard/site.toml, type: config|noreplace, file_info: &readable {mode: 0o644}}
  - {src: deploy/railyard.env, dst: /etc/railyard/railyard.env, type: config|noreplace, file_info: *readable}
  - {src: deploy/systemd/services.env, dst: /etc/railyard/services.env, type: config|noreplace, file_info: *readable}
  - {src: deploy/systemd/*.service, dst: /usr/lib/systemd/system/, file_info: *readable}
  - {src: deploy/systemd/sysusers.conf, dst: /usr/lib/sysusers.d/railyard.conf, file_info: *readable}
  - {src: deploy/systemd/tmpfiles.conf, dst: /usr/lib/tmpfiles.d/railyard.conf, file_info: *readable}
  - {dst: /var/spool/railyard, type: dir, file_info: {mode: 0o755}}

  - {src: prefix/share/railyard, dst: /usr/share/railyard, type: tree}
  - {src: prefix/share/doc/railyard, dst: /usr/share/doc/railyard, type: tree}
  - {src: prefix/share/doc/railyard/LICENSE, dst: /usr/share/doc/railyard/copyright, packager: deb}
  - {src: prefix/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: prefix/share/man/man8/*, dst: /usr/share/man/man8/}
  - {src: prefix/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: prefix/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: prefix/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: prefix/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}

scripts:
  postinstall: deploy/package/postinstall
  preremove: deploy/package/preremove
  postremove: deploy/package/postremove

rpm:
  # Or the builder's host name would be in the package.
  buildhost: localhost
