#!/bin/sh
# Makes the files and the configuration of the nbd-server plans.
set -eu
rm -rf stampede-scratch
mkdir -p stampede-scratch/data
cd stampede-scratch

case $MODE in
plain | splice) ;;
copyonwrite) mode='copyonwrite = true' ;;
sparse-cow) mode=$(printf 'copyonwrite = true\nsparse_cow = true') ;;
multifile) mode='multifile = true' ;;
treefiles) mode=$(printf 'treefiles = true\nfilesize = 67108864') ;;
esac
case $MODE in
multifile) truncate -s 100M data/d.0 data/d.1 data/d.2 ;;
treefiles) mkdir data/d ;;
*) seq 9999999 | head -c 16M >data/d && truncate -s 256M data/d ;;
esac
splice=false
[ "$MODE" != splice ] || splice=true

cat >conf <<END
[generic]
unixsock = $PWD/s
max_threads = $THREADS
splice = $splice
[d]
exportname = $PWD/data/d
flush = true
fua = $FUA
trim = $TRIM
${mode:-}
END
