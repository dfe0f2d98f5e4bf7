# A strategic merge patch for Intel's GPU plugin, deployed with its health or WSL overlay.
#
# It keeps the sidecar's image, which has the loader and the driver, and its arguments, and runs
# the node's emberwire-agent in place of Intel's program.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: intel-gpu-plugin
spec:
  template:
    spec:
      containers:
        - name: intel-gpu-levelzero
          command: ["/opt/emberwire-agent", "sidecar"]
          volumeMounts:
            - name: emberwire-agent
              mountPath: /opt/emberwire-agent
              readOnly: true
      volumes:
        - name: emberwire-agent
          hostPath:
            path: /usr/local/bin/emberwire-agent
            type: File
