#!/bin/sh
# Becomes systemd, in the directory $1 as its root. It must be the first process of new namespaces. Of the machine it
# keeps only the programs and libraries, and /proc/sys and /sys, all read-only. If there is a directory `overlay`, /usr
# takes changes, which go there.
set -eu
[ $$ = 1 ]
mount --bind "$1" "$1"
cd "$1"
mkdir -p dev proc run sys tmp var/lib var/tmp old
chmod 1777 tmp var/tmp
ln -s /run var/run

for name in usr bin sbin lib lib64; do
  if [ -L /$name ]; then
    cp -P /$name .
  elif [ -d /$name ]; then
    mkdir $name && mount --bind -o ro /$name $name
  fi
done
[ ! -d overlay ] || mount -t overlay -o lowerdir=/usr,upperdir=overlay/changes,workdir=overlay/work overlay usr
mount --bind -o ro local usr/local

mount -t tmpfs -o mode=755 tmpfs dev
for name in null zero random urandom; do touch dev/$name && mount --bind /dev/$name dev/$name; done
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
ip link set lo up

pivot_root . old
umount --lazy /old
exec setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio,-sys_boot,-syslog,-mknod,-audit_control,-audit_read \
  env -i container=test SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/nonexistent \
  /lib/systemd/systemd --unit=multi-user.target
