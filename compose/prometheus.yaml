global:
  scrape_interval: 15s

scrape_configs:
  - job_name: fumehood
    # With `tls` in fumehood.yaml, add `scheme: https` and put the server's name in `targets`.
    static_configs: [{targets: ["127.0.0.1:7333"]}]
    authorization: {credentials_file: /token/metrics}
