# One machine. Triton is reached from the `grade` container and from this machine's loopback only.
name: acinar

x-triton: &triton
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  shm_size: 1gb # blocks pass through shared memory, and Docker's 64 MB is too little
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ports: ["127.0.0.1:8001:8001", "127.0.0.1:8002:8002"]
  networks:
    default:
      aliases: [triton]
  healthcheck: # Triton opens this port once its models are loaded
    test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/8001"]
    interval: 5s
    start_period: 2m

services:
  triton-cpu:
    <<: *triton
    profiles: [cpu]
    image: acinar-triton-cpu
    build: { context: .., dockerfile: deploy/Dockerfile, target: triton-cpu }
    command: [--host=0.0.0.0, --plaintext]

  triton-gpu:
    <<: *triton
    profiles: [gpu]
    image: acinar-triton-gpu
    build: { context: .., dockerfile: deploy/Dockerfile, target: triton-gpu }
    command: [--grpc-address=0.0.0.0, --metrics-address=0.0.0.0]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  grade:
    profiles: [grade]
    image: acinar
    build: { context: .., dockerfile: deploy/Dockerfile, target: acinar }
    command: [grade, /slides, --out=/reports, --triton=triton:8001]
    user: ${RUN_AS:-10001} # must be able to write REPORTS
    cap_drop: [ALL]
    volumes: ["${SLIDES:-./slides}:/slides:ro", "${REPORTS:-./reports}:/reports"]
