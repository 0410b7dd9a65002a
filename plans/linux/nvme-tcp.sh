#!/bin/sh
# Both ends of nvme-tcp.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

nqn=nqn.2014-08.org.example:volume
subsystem=/sys/kernel/config/nvmet/subsystems/$nqn
port=/sys/kernel/config/nvmet/ports/1
controller=/sys/class/nvme/nvme0

setup() {
	modprobe -a nvmet-tcp nvme-tcp
	mount_configfs
	mkdir $subsystem $subsystem/namespaces/1 $port
	set_in $subsystem attr_allow_any_host=1
	set_in $subsystem/namespaces/1 "device_path=$disk1" "buffered_io=$BUFFERED" enable=1
	set_in $port addr_trtype=tcp addr_adrfam=ipv4 addr_traddr=127.0.0.1 addr_trsvcid=4420 "param_inline_data_size=$INLINE"
	ln -s $subsystem $port/subsystems/
	# The target drops a host that is silent for keep_alive_tmo seconds, as an emulated one may be.
	echo "transport=tcp,traddr=127.0.0.1,trsvcid=4420,nqn=$nqn,reconnect_delay=1,keep_alive_tmo=60,$OPTIONS" >/dev/nvme-fabrics
	await test -b /dev/nvme0n1
	publish /dev/nvme0n1
}

reset() {
	echo 1 >$controller/reset_controller
	await holds $controller/state live
	sleep 1
}

# withdraw has the target close its connections, and refuse new ones for a while.
withdraw() {
	rm $port/subsystems/$nqn
	sleep 1
	ln -s $subsystem $port/subsystems/
	await holds $controller/state live
	sleep 1
}

"$@"
