name: weft
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
maintainer: The weft project
homepage: https://github.com/weft-sm/weft
license: Apache-2.0
description: |-
  InfiniBand subnet manager and subnet administrator
  weft discovers, addresses and routes an InfiniBand fabric, repairs it when
  links fail, and answers path and multicast queries. It reads OpenSM's files
  and can be installed beside it. Installing it starts nothing.
umask: 0o022
contents:
  # rpm removes only the folders that a package names.
  - {dst: /usr/share/weft, type: dir}
  - {dst: /usr/share/weft/slurm, type: dir}
  - {dst: /usr/share/doc/weft, type: dir}
  - {dst: /usr/share/doc/weft/docs, type: dir}
  - {src: bin/weft, dst: /usr/bin/weft}
  - {src: packaging/systemd/*, dst: /usr/lib/systemd/system/}
  - {src: packaging/weft.default, dst: /etc/default/weft, type: config|noreplace}
  - {src: packaging/alerts.yml, dst: /usr/share/weft/alerts.yml}
  - {src: packaging/dashboard.json, dst: /usr/share/weft/dashboard.json}
  - {src: packaging/slurm/prolog, dst: /usr/share/weft/slurm/prolog}
  - {src: prolog, dst: /usr/share/weft/slurm/epilog, type: symlink}
  - {src: packaging/slurm/weft.conf, dst: /usr/share/weft/slurm/weft.conf}
  - {src: dist/stage/man/*, dst: /usr/share/man/man8/}
  - {src: dist/stage/bash, dst: /usr/share/bash-completion/completions/weft}
  - {src: dist/stage/fish, dst: /usr/share/fish/vendor_completions.d/weft.fish}
  - {src: dist/stage/zsh, dst: /usr/share/zsh/vendor-completions/_weft, packager: deb}
  - {src: dist/stage/zsh, dst: /usr/share/zsh/site-functions/_weft, packager: rpm}
  # The manual is laid out as in the source, so that its links work.
  - {src: docs/*, dst: /usr/share/doc/weft/docs/}
  - {src: README.md, dst: /usr/share/doc/weft/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/weft/CHANGELOG.md}
  - {src: LICENSE, dst: /usr/share/doc/weft/copyright}
  - {src: copyright, dst: /usr/share/doc/weft/LICENSE, type: symlink}
scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove
