# A worker. Mount the app at /etc/semel/semel.toml; see docs/deploying.md.

FROM python:3.11-slim AS build
ARG EXTRAS=postgres
WORKDIR /usr/src/semel
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY streams streams
COPY processors processors
RUN python -m venv /opt/semel \
 && /opt/semel/bin/pip install --disable-pip-version-check -c constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim
COPY --from=build /opt/semel /opt/semel
RUN useradd --uid 10001 --user-group --home-dir /var/lib/semel --create-home semel
ENV PATH=/opt/semel/bin:$PATH
ENV SEMEL_APP=/etc/semel/semel.toml
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The default data_dir is under the working directory.
WORKDIR /var/lib/semel
VOLUME /var/lib/semel
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=10s --start-period=30s \
  CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/livez')"]
# No shell in between, so SIGTERM reaches the worker, which lets its running calls end.
ENTRYPOINT ["semel"]
CMD ["run", "--host", "0.0.0.0", "--port", "8080"]
