#!/bin/sh
# Prints all that this container sees of itself, in sections that facts.py reads. It writes only to its own
# files and namespaces, never to /proc or /sys. "observe process" stops after the first few sections.
exec 2>/dev/null
section() { echo "## $1"; }
FILE='%n|%F %a %u:%g'
# Prints whether a command works.
can() { name=$1; shift; if "$@" >/dev/null; then echo "$name|yes"; else echo "$name|no"; fi; }

section status; cat /proc/$$/status
section limits; cat /proc/$$/limits
section env; tr '\0' '\n' </proc/$$/environ
section process
echo "cwd|$(pwd -P) $(stat -c '%a %u:%g' .)"
echo "is pid 1|$((1 == $$))"
echo "leads its session|$(($(cut -d' ' -f6 /proc/$$/stat) == $$))"
echo "nice|$(cut -d' ' -f19 /proc/$$/stat)"
echo "descriptors|$(ls /proc/self/fd | xargs)"
echo "stdin|$(stat -Lc %F /proc/$$/fd/0)"
echo "stdout|$(stat -Lc %F /proc/$$/fd/1)"
for name in oom_score_adj uid_map gid_map setgroups; do echo "$name|$(xargs </proc/$$/$name)"; done
[ "$1" != process ] || exit 0
echo "hostname|$(hostname)"
echo "cpus|$(nproc)"
echo "cgroup|$(grep -c . /proc/$$/cgroup) $(grep -c ':/$' /proc/$$/cgroup)"
echo "pid 1|$([ $$ = 1 ] || stat -c %u /proc/1/status)"
echo "pid 1's name|$([ $$ = 1 ] || cat /proc/1/comm)"
echo "sees the sidecar|$(cat /proc/[0-9]*/comm | grep -cx sidecar)"
for kind in ipc uts net pid mnt; do
  [ ! -e /dev/shm/$kind ] || can "shares $kind" [ "$(readlink /proc/$$/ns/$kind)" = "$(cat /dev/shm/$kind)" ]
done

section mounts; cat /proc/$$/mountinfo
section sizes; stat -fc '%n|%b %S' $(cut -d' ' -f5 /proc/$$/mountinfo | grep -v '^/sys/\|^/proc/')
section devices; stat -c "$FILE %t,%T %N" /dev/* /dev/pts/* /dev/mqueue/*
section kernel; stat -c "$FILE" /proc /proc/[a-z]* /sys /sys/* /sys/fs/cgroup/*
section network
echo "interfaces|$(ls /sys/class/net | xargs)"
echo "mtu|$(cat /sys/class/net/eth0/mtu)"
echo "prefix|$(ip -4 -o address show dev eth0 | sed 's,.*/\([0-9]*\) .*,\1,')"
echo "ipv6|$(awk '{ print $6 }' /proc/net/if_inet6 | sort | xargs)"
section sysctls
cd /proc/sys; grep -H '' net/core/somaxconn net/ipv4/tcp_* net/ipv4/ip_* net/ipv4/ping_* net/unix/* \
  kernel/shm[a-z]* kernel/shm_rmid_forced kernel/msgm* kernel/sem kernel/domainname fs/mqueue/*
section cgroup
cd /sys/fs/cgroup; grep -H '' memory/memory.limit_in_bytes memory/memory.memsw.limit_in_bytes \
  memory/memory.soft_limit_in_bytes cpu/cpu.cfs_period_us cpu/cpu.cfs_quota_us cpu/cpu.shares pids/pids.max
cd /

GIVEN="/mnt /etc /home /image /run /var /tmp"
section files; stat -c "$FILE" /; find $GIVEN -exec stat -c "$FILE %N" {} +
section contents; find /mnt /etc /image /run/secrets/*/*/*/namespace -type f -exec grep -H '' {} +
section writable
for path in / /etc/hosts /etc/hostname /etc/resolv.conf /dev /dev/shm /dev/null /dev/termination-log \
  $(find /mnt /image /home /tmp -maxdepth 2 ! -type l ! -name '..*'); do
  if [ -d "$path" ]; then
    touch "$path/new" && echo "$path|$(stat -c '%a %u:%g' "$path/new")" && rm "$path/new" || echo "$path|no"
  else
    can "$path" sh -c ": >>$path"
  fi
done

section may
echo "setuid|$(/bin/setuid ^Uid /proc/self/status | xargs)"
echo "file capability|$(/bin/capable ^CapEff /proc/self/status | xargs)"
touch /dev/shm/own; cp /bin/busybox /dev/shm/true
can "run from /dev/shm" /dev/shm/true
can chown chown 12:34 /dev/shm/own
can "chown to a large id" chown 100000 /dev/shm/own
can mknod mknod /dev/shm/null c 1 3
can chroot chroot / true
can "lower its nice" sh -c 'renice -n -1 -p $$'
can "unshare a user namespace" unshare -U true
can "unshare a mount namespace" unshare -m --propagation unchanged true
can "mount a tmpfs" mount -t tmpfs tmpfs /tmp
can "set its hostname" hostname "$(hostname)"
can "configure its network" ip link set lo up
can ping ping -c1 127.0.0.1
can "listen on port 80" httpd -p 127.0.0.1:80 -h /
exit 0
