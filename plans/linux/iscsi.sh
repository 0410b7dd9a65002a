#!/bin/sh
# Both ends of iscsi.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

iqn=iqn.2003-01.org.example:volume
store=/sys/kernel/config/target/core/${STORE}_0/volume
group=/sys/kernel/config/target/iscsi/$iqn/tpgt_1

serve() {
	modprobe -a "target_core_$([ "$STORE" = fileio ] && echo file || echo iblock)" iscsi_target_mod
	mount_configfs
	mkdir -p "$store" $group/lun/lun_0
	case $STORE in
	iblock) set_in "$store" "control=udev_path=$disk1" enable=1 ;;
	fileio) set_in "$store" "control=fd_dev_name=$disk1,fd_buffered_io=1" enable=1 ;;
	esac
	set_in "$store/attrib" emulate_tpu=1 emulate_tpws=1
	ln -s "$store" $group/lun/lun_0/
	mkdir $group/np/127.0.0.1:3260
	set_in $group/attrib authentication=0 generate_node_acls=1 cache_dynamic_acls=1 demo_mode_write_protect=0
	set_in $group/param AuthMethod=None InitialR2T=No $PARAMETERS
	set_in $group enable=1
}

setup() {
	serve
	modprobe -a iscsi_tcp sd_mod
	# The host's own settings and known targets stay out of the guest.
	mount -t tmpfs tmpfs /etc/iscsi
	echo InitiatorName=iqn.2003-01.org.example:guest >/etc/iscsi/initiatorname.iscsi
	echo 'node.conn[0].iscsi.HeaderDigest = CRC32C,None' >/etc/iscsi/iscsid.conf
	mkdir -p /run/lock
	iscsid
	iscsiadm -m node -T $iqn -p 127.0.0.1 -o new
	iscsiadm -m node -T $iqn -p 127.0.0.1 --login
	await test -b /dev/sda
	publish /dev/sda
}

# cut_link resets the connection, and leaves the session to recover.
cut_link() {
	ss --kill dst 127.0.0.1:3260
	sleep 1
	await holds /sys/class/iscsi_session/session1/state LOGGED_IN
	sleep 1
}

"$@"
