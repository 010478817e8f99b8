(** The checker for proofs of all launches, and its soundness ([certified_safe]). *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Proof.Families.
Import ListNotations.

Definition safety_goals (deferred : bool -> site -> site -> bool) (k : kernel) (C : certificate) : list goal :=
  let in_family := related (families C) in
  family_goals k (across_blocks C) (families C) ++
  race_goals (fun one_block s s' => in_family one_block s s' || deferred one_block s s') k C ++ divergence_goals k C.

Definition certifies (deferred : bool -> site -> site -> bool) (k : kernel) (C : certificate) (why :
  list refutation) : bool :=
  all_refuted (safety_goals deferred k C) why.

(** For proofs that order the accesses at [deferred] pairs of sites by other means. *)
Theorem certified_but_deferred deferred k C why : certifies deferred k C why = true ->
  divergence_free k /\
  forall X e f, executes X k -> race (graph_of X) e f ->
    let skip := deferred (block (thread_of e) =? block (thread_of f))%Z in
    exists s s', access_site X e = Some s /\ access_site X f = Some s' /\ skip s s' || skip s' s = true.
Proof.
  intros [Families [Races Divergence]%Forall_app]%all_refuted_sound%Forall_app.
  split; [eapply divergence_goals_sound; eassumption|]. intros X e f Executes Race.
  destruct (race_goals_sound _ _ _ _ _ _ Executes Races Race) as (s & s' & Site & Site' & Skipped). exists s, s'.
  apply Forall_app, proj1, Forall_app, proj1 in Races.
  rewrite (family_goals_sound _ _ _ Executes Races _ _ _ _ _ Families Race Site Site') in Skipped.
  pose proof (family_goals_sound _ _ _ Executes Races _ _ _ _ _ Families (race_sym _ _ _ Race) Site' Site) as Unrelated.
  rewrite Z.eqb_sym in Unrelated. now rewrite Unrelated in Skipped.
Qed.

Theorem certified_safe k C why :
  certifies (fun _ _ _ => false) k C why = true -> race_free k /\ divergence_free k.
Proof.
  intros [Converges Deferred]%certified_but_deferred. split; [| assumption].
  intros X Executes _ e f Race. now destruct (Deferred X e f Executes Race) as (s & s' & _ & _ & Never).
Qed.
