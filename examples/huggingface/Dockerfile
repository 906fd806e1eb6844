FROM rngbench/policy-base
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY hf_policy.py game_caches.py ./
ENV HF_HUB_OFFLINE=1 HF_HUB_DISABLE_PROGRESS_BARS=1
CMD ["hf_policy:generate"]
