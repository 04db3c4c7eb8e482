# From the top of the checkout: docker build --file tools/docker/Dockerfile --tag epochline:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY benches benches
COPY src src
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
COPY --from=build /usr/local/bin/epochline /usr/local/bin/epochline
RUN install --directory --owner=10001 --group=10001 /var/lib/epochline
USER 10001:10001
VOLUME /var/lib/epochline
EXPOSE 3306 9306
ENTRYPOINT ["epochline"]
CMD ["serve", "--datadir=/var/lib/epochline/data", "--bind-address=0.0.0.0", "--metrics-address=0.0.0.0:9306"]
