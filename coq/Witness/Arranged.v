(** The test that the elements which a log reads are as distinct or sorted as the kernel assumes. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.Log.
Import ListNotations.
Local Open Scope Z_scope.

Definition elements_read (A : arrangement) (log : list entry) : list (Z * Z) :=
  flat_map (fun x => match element_read A (act x) with Some one => [one] | None => [] end) log.

Definition are_related (how : arranged) (x y : Z * Z) : bool :=
  match how with
  | IsDistinct => if snd x =? snd y then (snd x <? 0) || (fst x =? fst y) else true
  | IsSorted => if fst x <=? fst y then snd x <=? snd y else true
  end.

Definition arranged_in (k : kernel) (log : list entry) : bool :=
  forallb (fun A => let all := elements_read A log in
                    forallb (fun x => forallb (are_related (arranged_as A) x) all) all)
    (arrangements k).

Lemma in_trace log t a : In a (trace_in log t) -> exists x : entry, In x log /\ who x = t /\ act x = a.
Proof.
  induction log as [| x log IH]; [easy|]. cbn [trace_in In].
  destruct (same_thread_spec (who x) t); [intros [(y & ? & ?)%IH | [<- | []]]%in_app_or | intros (y & ? & ?)%IH]; eauto.
Qed.

Lemma read_is_listed L log A x : reads_element (execution_of L log) A x -> In x (elements_read A log).
Proof.
  intros (t & a & (y & listed & _ & <-)%in_trace & element). apply in_flat_map. exists y.
  rewrite element. split; [assumption | now left].
Qed.

Lemma arranged_in_sound k L log : arranged_in k log = true -> Forall (keeps_to (execution_of L log)) (arrangements k).
Proof.
  unfold arranged_in. rewrite forallb_forall, Forall_forall.
  intros all A stated%all x y first%read_is_listed second%read_is_listed. cbv zeta in stated.
  apply (proj1 (forallb_forall _ _) stated) in first. apply (proj1 (forallb_forall _ _) first) in second.
  destruct (arranged_as A); cbn [are_related related] in *.
  - destruct (Z.eqb_spec (snd x) (snd y)); [rewrite orb_true_iff, Z.ltb_lt, Z.eqb_eq in second|]; lia.
  - destruct (Z.leb_spec (fst x) (fst y)); [apply Z.leb_le in second|]; lia.
Qed.
