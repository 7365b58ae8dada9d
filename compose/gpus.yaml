# On a host with GPUs: docker compose -f compose.yaml -f gpus.yaml up -d
services:
  fumehood:
    # NVML shows only the processes that the server can see.
    pid: host
    deploy:
      resources:
        reservations:
          devices:
            # NVML alone. The server itself computes nothing.
            - {driver: nvidia, count: all, capabilities: [gpu, utility]}
