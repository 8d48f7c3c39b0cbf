FROM python:3.15-slim

# The kernels are compiled for a generic processor, so that they serve on whichever machine runs the image.
ENV PATH=/opt/stepcue/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/stepcue/kernels \
    NUMBA_CPU_NAME=generic

COPY . /tmp/source
RUN python -m venv /opt/stepcue \
    && /opt/stepcue/bin/pip install --no-cache-dir --constraint /tmp/source/constraints.txt "/tmp/source[postgres]" \
    && rm -r /tmp/source
RUN useradd --create-home --uid 10001 stepcue \
    && install --directory --owner stepcue /data /opt/stepcue/kernels

USER stepcue
WORKDIR /data
RUN python -m policy.precompile

VOLUME /data
EXPOSE 8000
# http.client goes straight to the port, where urllib would obey HTTP_PROXY.
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.getenv('PORT') or 8000), 4); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["stepcue", "serve", "--host", "0.0.0.0"]
